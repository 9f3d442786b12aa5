#include "support/scenarios.h"

#include "support/format_1.h"
#include "support/harness.h"

#define SPEC_OF(size) "{\"dtype\": \"U8\", \"shape\": [" #size "]}\n"
#define NEW_METADATA "{\n  \"format\": \"np\"\n}\n"

static const struct action nothing[] = {{END}};

/* Changes one shard, and neither its size nor the index. */
static const struct action patch[] = {{WRITE, "a.bin", 4000, 200}, {SYNC, "a.bin"}, {END}};

static const struct action patch_and_note[] = {
    {WRITE, "a.bin", 4000, 200},  {CREATE, "notes.txt"},
    {WRITE, "notes.txt", 0, 700}, {SYNC, "a.bin"},
    {SYNC, "notes.txt"},          {END},
};

static const struct action unsynced_patch_and_note[] = {
    {WRITE, "c.bin", 10, 20},
    {WRITE, "notes.txt", 600, 200},
    {END},
};

/* Once the commit has dropped the tensor, the scratch file is the only copy. */
static const struct action set_tensor_aside[] = {
    {RENAME, "c.bin", .text = "c.bin~"},
    {REMOVE, "c.json"},
    {SYNC, "."},
    {END},
};

static const struct action change_two_shards[] = {
    {RENAME, "b.bin", .text = "b2.bin"},
    {RENAME, "b.json", .text = "b2.json"},
    {WRITE, "c.bin", 0, 10},
    {SYNC, "c.bin"},
    {END},
};

/* The first patch lies in a data file, and that of each header in the redo log itself. */
static const struct action patch_two_shards_and_metadata[] = {
    {WRITE, "a.bin", 4000, 200},
    {WRITE, "c.bin", 0, 1000},
    {TRUNCATE, "__metadata__.json", .size = 0},
    {WRITE, "__metadata__.json", .text = NEW_METADATA},
    {END},
};

static const struct action patch_and_metadata[] = {
    {WRITE, "b.bin", 90, 10},
    {TRUNCATE, "__metadata__.json", .size = 0},
    {WRITE, "__metadata__.json", .text = NEW_METADATA},
    {END},
};

static const struct action patch_two_shards[] = {
    {WRITE, "a.bin", 100, 1000}, {WRITE, "c.bin", 0, 1000}, {END}};

static const struct action empty_a_shard[] = {
    {REMOVE, "d.bin"}, {REMOVE, "d.json"}, {SYNC, "."}, {END}};

static const struct action empty_one_change_another[] = {
    {REMOVE, "d.bin"}, {REMOVE, "d.json"}, {WRITE, "a.bin", 0, 10}, {SYNC, "a.bin"}, {END},
};

static const struct action every_kind_of_edit[] = {
    /* A second write must not endanger the first. */
    {WRITE, "a.bin", 100, 200},
    {SYNC, "a.bin"},
    {WRITE, "a.bin", 8200, 300},
    {SYNC, "a.bin"},
    /* As sed -i does. */
    {CREATE, "sedAb12Cd"},
    {WRITE, "sedAb12Cd", 0, 5000},
    {SYNC, "sedAb12Cd"},
    {RENAME, "sedAb12Cd", .text = "c.bin"},
    {SYNC, "."},
    /* Shrinking a synced file. */
    {TRUNCATE, "a.bin", .size = 5000},
    {TRUNCATE, "a.json", .size = 0},
    {WRITE, "a.json", .text = SPEC_OF(5000)},
    {SYNC, "a.bin"},
    {SYNC, "a.json"},
    /* Removing one. */
    {WRITE, "d.bin", 0, 64},
    {SYNC, "d.bin"},
    {REMOVE, "d.bin"},
    {REMOVE, "d.json"},
    /* Left for the commit to sync. */
    {TRUNCATE, "__metadata__.json", .size = 0},
    {WRITE, "__metadata__.json", .text = NEW_METADATA},
    {END},
};

static const struct action undo_and_redo[] = {
    {WRITE, "a.bin", 4000, 200},
    {SYNC, "a.bin", .ends_step = true},
    /* These bytes are never synced, so a redo may find them gone. */
    {WRITE, "a.bin", 4100, 50},
    {REMOVE, "d.bin"},
    {REMOVE, "d.json"},
    {UNDO, .size = 2},
    {REDO, .size = 2},
    {UNDO, .size = 1},
    /* A new step drops the one that was undone, and its staged file. */
    {RENAME, "b.bin", .text = "b2.bin"},
    {RENAME, "b.json", .text = "b2.json"},
    {END},
};

/* The undo must first copy the file out of the stage. */
static const struct action undo_a_note[] = {
    {WRITE, "a.bin", 0, 10},
    {SYNC, "a.bin", .ends_step = true},
    {REMOVE, "d.bin"},
    {CREATE, "notes.txt"},
    {WRITE, "notes.txt", 0, 700},
    {SYNC, "notes.txt"},
    {UNDO, .size = 1},
    {END},
};

/* The cast has to sync what it converts. */
static const struct action cast_an_edit[] = {
    {WRITE, "b.json", .text = "{\"dtype\": \"BF16\", \"shape\": [50]}\n"},
    {SYNC, "b.json"},
    {WRITE, "b.bin", 10, .text = "finite numbers"},
    {CAST, "b"},
    {END},
};

static const struct action discard_some[] = {
    {WRITE, "a.bin", 4000, 200},
    {SYNC, "a.bin"},
    {WRITE, "c.bin", 0, 10},
    {SYNC, "c.bin"},
    {REMOVE, "b.bin"},
    {DISCARD, "[ab]"},
    {END},
};

/* The bound has room for one older c.bin, and not for two. */
enum { SMALL_HISTORY = 9000 };
static const struct action outgrow_the_history[] = {
    {WRITE, "c.bin", 0, 5000},
    {SYNC, "c.bin", .ends_step = true},
    {WRITE, "c.bin", 0, 5000, .seed = 1},
    {SYNC, "c.bin", .ends_step = true},
    {WRITE, "c.bin", 0, 5000, .seed = 2},
    {SYNC, "c.bin"},
    {UNDO, .size = 1},
    {END},
};

/* Two blocks take turns, since a layer that the next one hides does not stay. */
#define LAYER(n)                                                                       \
    {                                                                                  \
        WRITE, "a.bin", (n) % 2 * STAGED_BLOCK + (size_t)(n)*50, 80, .ends_step = true \
    }
#define FOUR_LAYERS(n) LAYER(n), LAYER((n) + 1), LAYER((n) + 2), LAYER((n) + 3)
static const struct action pile_up[] = {
    FOUR_LAYERS(0),  FOUR_LAYERS(4),  FOUR_LAYERS(8),  FOUR_LAYERS(12),
    FOUR_LAYERS(16), FOUR_LAYERS(20), {SYNC, "a.bin"}, {WRITE, "a.bin", 8500, 80},
    {END},
};

/* All but the last two are what write_format_1_stage() has staged. */
static const struct action go_on_from_format_1[] = {
    {WRITE, "a.bin", .text = FORMAT_1_PATCH},
    {RENAME, "b.bin", .text = "b2.bin"},
    {RENAME, "b.json", .text = "b2.json"},
    {SYNC, "a.bin", .ends_step = true},
    {SYNC, "."},
    {WRITE, "a.bin", 4, 10},
    {END},
};

#define SINGLE "m/ m/model.safetensors"
#define INDEXED "m/config.json m/model.safetensors.index.json"
#define TWO_SHARDS "m/ m/1.safetensors m/2.safetensors " INDEXED
#define THREE_SHARDS "m/ m/1.safetensors m/2.safetensors m/3.safetensors " INDEXED

const struct scenario scenarios[] = {
    {"live commit", .steps = patch_and_note, .live = true, .leaves = SINGLE},
    {"last commit", .steps = patch_and_note, .leaves = SINGLE},
    {"second commit", .earlier = patch_and_note, .steps = unsynced_patch_and_note, .live = true,
     .leaves = SINGLE},
    {"every kind of edit", .steps = every_kind_of_edit, .leaves = SINGLE},
    {"tensor set aside, live", .steps = set_tensor_aside, .live = true, .leaves = SINGLE},
    {"tensor set aside, last", .steps = set_tensor_aside, .leaves = SINGLE},
    {"backup", .options.backup = true, .steps = patch, .leaves = SINGLE " m/model.safetensors.bak"},
    {"second backup", .options.backup = true, .earlier = patch, .steps = empty_a_shard,
     .leaves = SINGLE " m/model.safetensors.bak m/model.safetensors.bak.1"},
    {"clones", LARGE_FILE, CLONING, .steps = patch, .leaves = SINGLE},
    {"coarse clock", ONE_FILE, COARSE_CLOCK, .steps = patch, .leaves = SINGLE},
    {"repair", DAMAGED_FILE, .options.repair = true, .steps = nothing,
     .leaves = SINGLE " m/model.safetensors.damaged"},
    {"output file", .options.output = "out.safetensors", .steps = patch_and_note, .live = true,
     .leaves = SINGLE " out.safetensors"},
    {"output folder", SHARDS, .options = {.output = "out", .shard_size = 10000}, .steps = patch,
     .leaves = THREE_SHARDS " out/ out/config.json out/model-00001-of-00002.safetensors "
                            "out/model-00002-of-00002.safetensors "
                            "out/model.safetensors.index.json"},
    {"save as", .steps = patch_and_note, .live = true, .save_as = "out.safetensors",
     .leaves = SINGLE " out.safetensors"},
    {"one shard", SHARDS, .steps = patch, .leaves = THREE_SHARDS},
    {"two shards", SHARDS, .steps = change_two_shards, .live = true, .leaves = THREE_SHARDS},
    {"emptied shard", SHARDS, .steps = empty_a_shard, .leaves = TWO_SHARDS},
    {"shards with a backup", SHARDS, .options.backup = true, .steps = empty_one_change_another,
     .leaves = "m/ m/1.safetensors m/1.safetensors.bak m/2.safetensors m/3.safetensors.bak " INDEXED
               " m/model.safetensors.index.json.bak"},
    {"linked shards", LINKED_SHARDS, .steps = change_two_shards,
     .leaves = "m/ m/1.safetensors@ m/2.safetensors@ m/3.safetensors@ " INDEXED "@ store/ "
               "store/1.safetensors store/2.safetensors store/3.safetensors "
               "store/model.safetensors.index.json"},
    {"repair of shards", DAMAGED_SHARDS, .options.repair = true, .steps = nothing,
     .leaves = "m/ m/1.safetensors m/1.safetensors.damaged m/2.safetensors "
               "m/2.safetensors.damaged m/3.safetensors " INDEXED
               " m/model.safetensors.index.json.damaged"},
    {"bare filesystem, shards", SHARDS, BARE, .options.backup = true,
     .steps = empty_one_change_another,
     .leaves = "m/ m/1.safetensors m/1.safetensors.bak m/2.safetensors m/3.safetensors.bak " INDEXED
               " m/model.safetensors.index.json.bak"},
    {"bare filesystem, output", ONE_FILE, BARE, .options.output = "out.safetensors",
     .steps = patch_and_note, .leaves = SINGLE " out.safetensors"},
    {"in place", .options.in_place = true, .steps = patch_and_note, .live = true, .leaves = SINGLE},
    {"in place, again", ONE_FILE, COARSE_CLOCK, .options.in_place = true, .earlier = patch,
     .steps = patch_two_shards_and_metadata, .leaves = SINGLE},
    {"in place, shards", SHARDS, .options.in_place = true, .steps = patch_two_shards,
     .leaves = THREE_SHARDS},
    {"GGUF, split", GGUF_SPLIT, .steps = patch_two_shards,
     .leaves = "m/ m/m-00001-of-00003.gguf m/m-00002-of-00003.gguf m/m-00003-of-00003.gguf"},
    {"GGUF", GGUF_FILE, .steps = empty_a_shard, .leaves = "m/ " MODEL_GGUF},
    {"GGUF, in place", GGUF_FILE, .options.in_place = true, .steps = patch_and_metadata,
     .leaves = "m/ " MODEL_GGUF},
    {"undo and redo", .steps = undo_and_redo, .leaves = SINGLE, .judges_history = true,
     .prepared = 2},
    {"undo of a note", .steps = undo_a_note, .leaves = SINGLE, .judges_history = true,
     .prepared = 6},
    {"cast", .steps = cast_an_edit, .leaves = SINGLE, .judges_history = true, .prepared = 3},
    {"discard", .steps = discard_some, .leaves = SINGLE, .judges_history = true, .prepared = 5},
    {"forgetting", .options = {.has_history_limit = true, .history_limit = SMALL_HISTORY},
     .steps = outgrow_the_history, .leaves = SINGLE, .judges_history = true, .prepared = 4,
     .forgets = 2},
    {"forgetting, then no bound",
     .options = {.has_history_limit = true, .history_limit = SMALL_HISTORY},
     .steps = outgrow_the_history, .leaves = SINGLE, .judges_history = true, .prepared = 4,
     .forgets = 2, .lifts_bound = true},
    {"squashing", .steps = pile_up, .leaves = SINGLE, .judges_history = true, .prepared = 25,
     .squashes = true},
    {"format 1", .steps = go_on_from_format_1, .leaves = SINGLE, .judges_history = true,
     .prepared = 4, .from_format_1 = true},
};

const int scenario_count = COUNT_OF(scenarios);

const struct scenario *scenario_named(const char *name)
{
    for (int i = 0; i < scenario_count; i++)
        if (str_eq(scenarios[i].name, name))
            return &scenarios[i];
    fail_at(__FILE__, __LINE__, "no such scenario", name);
}

bool sweeps_recovery(const struct scenario *scenario)
{
    static const char *const distinct[] = {
        "live commit",      "backup",           "output file",
        "linked shards",    "repair of shards", "bare filesystem, shards",
        "in place, shards",
    };
    for (size_t i = 0; i < COUNT_OF(distinct); i++)
        if (scenario == scenario_named(distinct[i]))
            return true;
    return is_thorough();
}

bool sweeps_commit(const struct scenario *scenario)
{
    return !scenario->judges_history || scenario == scenario_named("cast") || is_thorough();
}
