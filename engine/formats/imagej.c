#include "engine/formats/imagej.h"

#include <math.h>
#include <string.h>

#include "engine/support/alloc.h"

bool imagej_parse(const char *text, ImageJDescription *description, DdError *error)
{
    double intercept = NAN, slope = NAN, channels = 1;
    double function = 0; /* ImageJ's number for a straight line */
    const struct {
        const char *key;
        double *value;
    } fields[] = {{"c0=", &intercept},
                  {"c1=", &slope},
                  {"channels=", &channels},
                  {"cf=", &function},
                  {"images=", &description->images}};

    for (const char *line = text; *line; line += strspn(line, "\r\n ")) {
        const char *end = line + strcspn(line, "\r\n");
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            size_t length = strlen(fields[i].key);
            if (strncmp(line, fields[i].key, length) != 0)
                continue;
            char *rest;
            *fields[i].value = strtod(line + length, &rest);
            if (rest == line + length || rest + strspn(rest, " \t") != end ||
                !isfinite(*fields[i].value))
                return error_set(error, DD_BAD_INPUT,
                                 "'%s' in its ImageJ description is not followed by a number",
                                 fields[i].key);
        }
        line = end;
    }
    if (!isnan(intercept) || !isnan(slope)) {
        description->intercept = isnan(intercept) ? 0 : intercept;
        description->slope = isnan(slope) ? 1 : slope;
    }
    if (channels > 1)
        return error_set(error, DD_BAD_INPUT,
                         "is an ImageJ stack of %.0f channels, which are not slices; save one "
                         "channel, or make them slices in Image > Properties",
                         channels);
    if (function != 0)
        return error_set(error, DD_BAD_INPUT,
                         "its ImageJ calibration (cf=%g) is not a straight line; convert it to "
                         "32-bit in ImageJ, which applies the calibration",
                         function);
    if (description->slope == 0)
        return error_set(error, DD_BAD_INPUT, "its ImageJ calibration has a slope (c1) of zero");
    return true;
}
