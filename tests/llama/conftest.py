import sys

from .llama import PREFIX

# gguf-py and sentencepiece, also for a pytest that scripts/test-llama did not start.
sys.path.append(str(PREFIX / "python"))
