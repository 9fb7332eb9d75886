#include "engine/formats/photo.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "engine/formats/codecs/plugin.h"
#include "engine/formats/png_reader.h"
#include "engine/support/alloc.h"
#include "kernels/plugin.h"

enum { MAX_PHOTO_FILE_BYTES = 1 << 30 };

static struct {
    const CodecsPlugin *plugin;
    char reason[1024];
} codecs;

static void load_codecs(void)
{
    static const PluginName NAME = {"codecs.so", NAME_OF(CODECS_PLUGIN_ENTRY), "libjpeg and zlib",
                                    .variable = "DDRUN_CODECS_PLUGIN"};
    codecs.plugin = plugin_load(&NAME, codecs.reason, sizeof codecs.reason);
}

static bool have_codecs(const char *format, DdError *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_codecs);
    return codecs.plugin ||
           error_set(error, DD_BAD_INPUT, "cannot read %s: %s", format, codecs.reason);
}

static bool begins_with(const Bytes *file, const char *magic)
{
    return strncmp(file->data, magic, strlen(magic)) == 0;
}

bool photo_is_named(const char *path)
{
    static const char *const EXTENSIONS[] = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(EXTENSIONS); i++)
        if (strcasecmp(extension, EXTENSIONS[i]) == 0)
            return true;
    return false;
}

static bool decode(const Bytes *file, bool glance, PhotoFacts *facts, Canvas *canvas,
                   DdError *error)
{
    if (begins_with(file, "\x89PNG"))
        return png_decode_photo(file, facts, canvas, error);
    if (begins_with(file, "\xff\xd8"))
        return have_codecs("JPEG", error) &&
               codecs.plugin->decode_jpeg(file, glance, facts, canvas, error);
    return error_set(error, DD_BAD_INPUT, file->size ? "is neither PNG nor JPEG" : "is empty");
}

static bool load(const char *path, bool surveying, PhotoFacts *facts, Canvas *canvas,
                 DdError *error)
{
    *canvas = (Canvas){0};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* a pipe would wait for ever */
        return error_set(error, DD_BAD_INPUT, "%s: is not a regular file", path);
    Bytes file;
    if (!file_read(path, MAX_PHOTO_FILE_BYTES, &file, error))
        return false;
    bool ok = decode(&file, surveying, facts, canvas, error);
    if (surveying)
        facts->hash = XXH3_64bits(file.data, file.size);
    if (surveying || !ok) {
        free(canvas->pixels);
        *canvas = (Canvas){0};
    }
    free(file.data);
    return ok || error_prefix(error, "%s", path);
}

bool photo_survey(const char *path, PhotoFacts *facts, DdError *error)
{
    return load(path, true, facts, &(Canvas){0}, error);
}

bool photo_read(const char *path, Canvas *canvas, DdError *error)
{
    return load(path, false, &(PhotoFacts){0}, canvas, error);
}

bool file_read_unpacked(const char *path, size_t limit, Bytes *bytes, DdError *error)
{
    if (!file_read(path, limit, bytes, error))
        return false;
    if (!begins_with(bytes, "\x1f\x8b\x08"))
        return true;
    Bytes packed = *bytes;
    *bytes = (Bytes){0};
    bool ok =
        have_codecs("gzip", error) && codecs.plugin->unpack_gzip(&packed, limit, bytes, error);
    free(packed.data);
    if (ok)
        return true;
    free(bytes->data);
    *bytes = (Bytes){0};
    return error_prefix(error, "%s", path);
}
