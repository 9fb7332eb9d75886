/* Builds a text file into the program, so that an installed ddrun needs nothing beside it. */
#ifndef RUNNER_SUPPORT_EMBED_H
#define RUNNER_SUPPORT_EMBED_H

/* Defines `name` as a string. The path is from the repository's root. */
#define EMBED_TEXT(name, path)                                                                    \
    __asm__(".pushsection .rodata\n.local " #name "\n" #name ":\n.incbin \"" path "\"\n.byte 0\n" \
            ".popsection");                                                                       \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses): a declarator */

#endif
