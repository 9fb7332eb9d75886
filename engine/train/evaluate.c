#include "engine/train/evaluate.h"

#include <math.h>
#include <string.h>

#include "engine/data/loader.h"
#include "engine/support/alloc.h"
#include "engine/train/picture.h"
#include "engine/train/record.h"

static void write_to_hu(const Program *program, const char *port, HuScale scale)
{
    float coeffs[COEFF_ROWS] = {[COEFF_SCALE] = scale.range, [COEFF_SHIFT] = scale.offset};
    program_write(program, port, 0, coeffs, COEFF_ROWS);
}

static HuScale scale_of(const DdTrainer *trainer, const Slice *slice, Dose dose)
{
    return sampler_scale(&trainer->config.data, &slice->scans[dose]);
}

static bool read_scores(const Program *program, DdRecord *scores, DdError *error)
{
    float loss, mse, ssim, ms_ssim = 0, ms_ssim_2dnet, mse_hu;
    bool has_ms_ssim = graph_port(&program->graph, PORT_MS_SSIM) != 0;
    if (!program_read(program, PORT_LOSS, &loss, error) ||
        !program_read(program, PORT_MSE, &mse, error) ||
        !program_read(program, PORT_SSIM, &ssim, error) ||
        (has_ms_ssim && !program_read(program, PORT_MS_SSIM, &ms_ssim, error)) ||
        !program_read(program, PORT_MS_SSIM_2DNET, &ms_ssim_2dnet, error) ||
        !program_read(program, PORT_MSE_HU, &mse_hu, error))
        return false;
    *scores = (DdRecord){0};
    record_add(scores, "", "loss", loss);
    record_add(scores, "", "mse", mse);
    record_add(scores, "", "psnr", -10 * log10(mse < 1e-10 ? 1e-10 : mse));
    record_add(scores, "", "ssim", ssim);
    /* NaN rather than absent, so that a mean over mixed sizes is not one over only some images. */
    record_add(scores, "", "ms_ssim", has_ms_ssim ? ms_ssim : NAN);
    record_add(scores, "", "ms_ssim_2dnet", ms_ssim_2dnet);
    record_add(scores, "", "rmse_hu", sqrt((double)mse_hu));
    return true;
}

static bool score(DdTrainer *trainer, const Slice *slice, const float *sample, Scored scored,
                  DdRecord *scores, DdError *error)
{
    Program *program = trainer_scorer(trainer, slice, scored, error);
    if (!program)
        return false;
    size_t pixels = slice_pixels(slice);
    program_write(program, PORT_INPUT, 0, sample, pixels);
    program_write(program, PORT_TARGET, 0, sample + pixels, pixels);
    write_to_hu(program, PORT_INPUT_TO_HU, scale_of(trainer, slice, DOSE_LOW));
    write_to_hu(program, PORT_TARGET_TO_HU, scale_of(trainer, slice, DOSE_FULL));
    profile_run(trainer->profile, program, "evaluation");
    return read_scores(program, scores, error);
}

/* Scores one sample. `dir` is only for the test. */
typedef bool Visit(DdTrainer *trainer, const Slice *slice, const float *sample, const char *dir,
                   DdRecord *scores, DdError *error);

static DdOutcome average(DdTrainer *trainer, SplitId id, Visit *visit, const char *dir,
                         DdRecord *means, DdError *error)
{
    const Split *split = &trainer->dataset.splits[id];
    Pick *picks = sampler_whole_slices(split);
    Loader *loader = loader_start(&trainer->dataset, picks, split->count, trainer->workers, 1);
    DdOutcome outcome = DD_FINISHED;
    *means = (DdRecord){0};
    for (size_t i = 0; outcome == DD_FINISHED && i < split->count; i++) {
        DdRecord scores;
        const float *sample = loader_next(loader, error);
        if (trainer_should_stop(trainer))
            outcome = DD_STOPPED;
        else if (sample && visit(trainer, &split->slices[i], sample, dir, &scores, error))
            record_add_all(means, "", &scores);
        else
            outcome = DD_ABORTED;
    }
    loader_stop(loader);
    free(picks);
    for (int i = 0; i < means->count; i++)
        means->numbers[i].value /= (double)split->count;
    return outcome;
}

static bool validate_one(DdTrainer *trainer, const Slice *slice, const float *sample,
                         const char *dir, DdRecord *scores, DdError *error)
{
    (void)dir;
    return score(trainer, slice, sample, SCORE_MODEL, scores, error);
}

DdOutcome evaluate_validation(DdTrainer *trainer, DdRecord *means, DdError *error)
{
    return average(trainer, SPLIT_VAL, validate_one, NULL, means, error);
}

/* Must follow the model's scoring of this sample, whose output it reads. */
static bool save_picture(DdTrainer *trainer, const Slice *slice, const float *sample,
                         const char *dir, const DdRecord *scores, DdError *error)
{
    size_t pixels = slice_pixels(slice);
    float *images = alloc_zeroed(3 * pixels, sizeof *images);
    Comparison comparison = {
        .input = {slice->rows, slice->cols, images},
        .target = {slice->rows, slice->cols, images + pixels},
        .output = {slice->rows, slice->cols, images + 2 * pixels},
        .input_psnr = dd_record_get(scores, "input_psnr"),
        .output_psnr = dd_record_get(scores, "psnr"),
    };
    memcpy(images, sample, DOSE_COUNT * pixels * sizeof *images);
    bool ok =
        program_read(trainer->scorers[SCORE_MODEL], PORT_OUTPUT, comparison.output.pixels, error);
    for (size_t image = 0; image < 3; image++) {
        HuScale scale = scale_of(trainer, slice, image == DOSE_FULL ? DOSE_FULL : DOSE_LOW);
        for (size_t i = image * pixels; i < (image + 1) * pixels; i++)
            images[i] = images[i] * scale.range + scale.offset;
    }
    char *path = text_format("%s/%s", dir, DD_PICTURE_FILE);
    ok = ok && picture_save(&comparison, path, error);
    free(path);
    free(images);
    return ok;
}

static bool test_one(DdTrainer *trainer, const Slice *slice, const float *sample, const char *dir,
                     DdRecord *scores, DdError *error)
{
    DdRecord input;
    if (!score(trainer, slice, sample, SCORE_INPUT, &input, error) ||
        !score(trainer, slice, sample, SCORE_MODEL, scores, error))
        return false;
    record_remove(&input, "loss");
    record_remove(scores, "loss");
    record_add_all(scores, "input_", &input);
    if (slice->split == SPLIT_TEST && trainer->observer.image_score)
        trainer->observer.image_score(trainer->observer.context, slice->name, scores);
    /* The middle of a series shows anatomy where its ends may show only air. */
    bool pictured = slice->index == trainer->dataset.splits[slice->split].count / 2;
    return !pictured || save_picture(trainer, slice, sample, dir, scores, error);
}

DdOutcome evaluate_test(DdTrainer *trainer, const char *dir, DdRecord *result, DdError *error)
{
    SplitId split = trainer->dataset.splits[SPLIT_TEST].count ? SPLIT_TEST : SPLIT_VAL;
    DdRecord means;
    DdOutcome outcome = average(trainer, split, test_one, dir, &means, error);
    if (outcome != DD_FINISHED)
        return outcome;

    double psnr = dd_record_get(&means, "psnr"), input_psnr = dd_record_get(&means, "input_psnr");
    if (!isfinite(psnr)) {
        error_format(error, DD_FAILED, "the output is not finite on the %s split",
                     SPLIT_NAMES[split]);
        return DD_DIVERGED;
    }
    if (psnr < input_psnr - 0.01) /* by enough to show */
        observer_say(&trainer->observer, DD_WARNING,
                     "the model scores worse than its untouched input on the %s split: %.2f dB "
                     "against %.2f dB%s",
                     SPLIT_NAMES[split], psnr, input_psnr,
                     trainer->config.residual ? ""
                                              : " (residual: true starts from the input's score)");
    for (int i = 0; split == SPLIT_TEST && i < means.count; i++) {
        const char *name = means.numbers[i].name;
        record_add(result, strncmp(name, "input_", 6) == 0 ? "" : "test_", name,
                   means.numbers[i].value);
    }
    return DD_FINISHED;
}
