#include "support/format_1.h"

#include "journal/head.h"
#include "support/harness.h"
#include "support/loader.h"
#include "support/models.h"

#define STAGE "m/.model.safetensors.stfs"

static void add_line(struct buf *journal, const char *line)
{
    record_end(journal, record_begin(journal, line));
}

static void write_data_file(void)
{
    AUTO_SNAPSHOT struct snapshot model = {0};
    REQUIRE(load_model(MODEL_FILE, &model));
    const struct buf *data = &snapshot_find(&model, "a.bin")->bytes;
    memcpy(data->data, FORMAT_1_PATCH, sizeof FORMAT_1_PATCH - 1);
    memset(data->data + STAGED_BLOCK, 0, data->length - STAGED_BLOCK);
    write_file(STAGE "/data-1", data->data, data->length);
}

void write_format_1_stage(void)
{
    AUTO_BUF struct buf journal = {0};
    struct source *source = source_open(MODEL_FILE);
    add_line(&journal, "stfs-stage 1");
    add_line(&journal, "boot earlier");
    add_line(&journal, "model source flat");
    SUCCEEDS(source && head_describe_source(&journal, source));
    source_unref(source);
    add_line(&journal, "edit a.bin 1");
    add_line(&journal, "state 1 12 9000 9000 1700000100000000000 0 1");
    add_line(&journal, "rename b.bin b2.bin");
    add_line(&journal, "rename b.json b2.json");
    add_line(&journal, "synced");
    REQUIRE(buf_ok(&journal) && mkdir(STAGE, 0700) == 0);
    write_file(STAGE "/journal", journal.data, journal.length);
    write_data_file();
}
