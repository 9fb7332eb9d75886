#include <string.h>

#include "engine/support/alloc.h"
#include "runner/commands/command.h"
#include "runner/launch/job.h"

static const char *status_of(const Job *job)
{
    return job->history.start ? history_status(&job->history) : "new";
}

static void print_for_people(const Job *job)
{
    Table settings = table_create((const char *[]){"setting", "value", "from", NULL});
    for (const Setting *setting = SETTINGS; setting->key; setting++) {
        const char *origin = spec_origin(&job->spec, setting->key);
        if (!origin && strcmp(setting->key, "name") == 0)
            origin = "the file's name";
        bool idle = setting->idle_because && setting->idle_because(job->spec.values);
        if (setting->legacy || (idle && !origin))
            continue;
        char *value = value_to_text(json_object_get(job->spec.values, setting->key));
        json_array_append_new(settings.rows,
                              json_pack("[s,o,o]", setting->key, value_of_text(value),
                                        json_sprintf("%s%s", origin ? origin : "default",
                                                     idle ? " (no effect)" : "")));
        free(value);
    }
    table_print(&settings, FORMAT_TABLE);
    table_free(&settings);

    const DdPlan *plan = dd_trainer_plan(job->trainer);
    printf("\nrun         %s (%s)\n", job->id, status_of(job));
    printf("data        %ld train, %ld val and %ld test slices\n", plan->train_slices,
           plan->val_slices, plan->test_slices);
    printf("parameters  %ld\n", plan->parameters);
    printf("work        %.1f GFLOP a step, %ld steps an epoch\n", plan->flops_per_step / 1e9,
           plan->steps_per_epoch);
    if (spec_config(&job->spec).retrain > 0)
        printf("pruned      %ld parameters, %.1f GFLOP a step%s\n", plan->sparse_parameters,
               plan->sparse_flops_per_step / 1e9,
               plan->sparse_parameters == plan->parameters ? "; zeros save no work" : "");
    printf("memory      %.0f MB, with the %s loader\n", (double)plan->memory_bytes / 1e6,
           plan->loader);
    printf("device      %s, threads: %d\n", plan->device_name, plan->threads);
}

static void print_row(const Job *job, Format format)
{
    const DdPlan *plan = dd_trainer_plan(job->trainer);
    // clang-format off
    json_t *row = json_pack("{s:s, s:s, s:I, s:f, s:I, s:f, s:I, s:I, s:I, s:I, s:I}",
        "id", job->id,
        "status", status_of(job),
        "parameters", (json_int_t)plan->parameters,
        "flops_per_step", plan->flops_per_step,
        "sparse_parameters", (json_int_t)plan->sparse_parameters,
        "sparse_flops_per_step", plan->sparse_flops_per_step,
        "steps_per_epoch", (json_int_t)plan->steps_per_epoch,
        "memory_bytes", (json_int_t)plan->memory_bytes,
        "train_slices", (json_int_t)plan->train_slices,
        "val_slices", (json_int_t)plan->val_slices,
        "test_slices", (json_int_t)plan->test_slices);
    // clang-format on
    json_t *stored = spec_to_stored(&job->spec), *value;
    const char *key;
    json_object_foreach (stored, key, value) {
        char *column = setting_column(setting_find(key));
        json_object_set(row, column, value);
        free(column);
    }
    Table table = table_of_object(row);
    table_print(&table, format);
    table_free(&table);
    json_decref(stored);
    json_decref(row);
}

static int check(const Arguments *arguments, DdError *error)
{
    Job job = {.results = arguments->results, .again = option_given(arguments, "--again")};
    bool ok = spec_from_file(&job.spec, arguments->words[0], arguments->words + 1,
                             arguments->count - 1, error) &&
              job_prepare(&job, error);
    if (ok && arguments->format == FORMAT_TABLE)
        print_for_people(&job);
    else if (ok)
        print_row(&job, arguments->format);
    job_free(&job);
    return exit_status(ok, error);
}

static const Option OPTIONS[] = {
    {"--again", 0, NULL, "make a new run even if there is one with these settings"},
    {0},
};

const Command check_command = {
    .name = "check",
    .usage = "SPEC [key=value ...]",
    .summary = "Show what a spec would run, without training",
    .details = "Reads the data as a run would, then prints the resolved settings, the run's id,\n"
               "its parameters, FLOPs and memory. Other formats give one row for the run.\n",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .options = OPTIONS,
    .prints_rows = true,
    .run = check,
};
