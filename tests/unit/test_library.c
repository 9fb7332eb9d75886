/* The search for cuDNN, with a name that the loader cannot know, or it would hide a broken search.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernels/library.h"
#include "tests/unit/unit.h"

static bool is_found(const LibraryName *name, const char *complaint)
{
    char reason[1024] = "";
    void *library = library_open(name, reason, sizeof reason);
    assert_true(library || strstr(reason, complaint));
    return library != NULL;
}

static void a_library_is_found_by_its_variable_or_in_a_wheel(void **state)
{
    const LibraryName name = {"libmade-up.so.9", "MADE_UP_LIBRARY", "wheel"};
    char packages[] = "/tmp/ddrun-test-XXXXXX";
    assert_non_null(mkdtemp(packages));
    char *folder = text_format("%s/wheel", packages),
         *file = text_format("%s/%s", folder, name.file);
    Dl_info any_library;
    DdError error;
    assert_true(dladdr((void *)json_object, &any_library) && folder_create(folder, &error));
    assert_int_equal(symlink(any_library.dli_fname, file), 0);

    assert_false(is_found(&name, "set MADE_UP_LIBRARY"));
    setenv("PYTHONPATH", packages, 1);
    assert_true(is_found(&name, ""));
    setenv(name.variable, packages,
           1); /* the wrong folder, which no other place may stand in for */
    assert_false(is_found(&name, "MADE_UP_LIBRARY: "));
    unsetenv("PYTHONPATH");
    setenv(name.variable, folder, 1);
    assert_true(is_found(&name, ""));
    setenv(name.variable, file, 1);
    assert_true(is_found(&name, ""));

    assert_true(unlink(file) == 0 && rmdir(folder) == 0 && rmdir(packages) == 0);
    free(file);
    free(folder);
}

SUITE(library_suite, cmocka_unit_test(a_library_is_found_by_its_variable_or_in_a_wheel));
