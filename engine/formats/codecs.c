#include "engine/formats/codecs.h"

#include <pthread.h>
#include <stdlib.h>

#include "engine/support/error.h"
#include "engine/support/text.h"
#include "kernels/plugin.h"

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

const CodecsPlugin *codecs_for(const char *format, DdError *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_codecs);
    if (!codecs.plugin)
        error_format(error, DD_BAD_INPUT, "cannot read %s: %s", format, codecs.reason);
    return codecs.plugin;
}

bool file_read_unpacked(const char *path, size_t limit, Bytes *bytes, DdError *error)
{
    if (!file_read(path, limit, bytes, error))
        return false;
    if (!text_starts_with(bytes->data, "\x1f\x8b\x08"))
        return true;
    Bytes packed = *bytes;
    *bytes = (Bytes){0};
    bool ok = codecs_for("gzip", error) && codecs.plugin->unpack_gzip(&packed, limit, bytes, error);
    free(packed.data);
    if (ok)
        return true;
    free(bytes->data);
    *bytes = (Bytes){0};
    return error_prefix(error, "%s", path);
}
