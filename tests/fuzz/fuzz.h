/* fuzz.h - what libFuzzer calls in a target.  See test_fuzz.py for how to add one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Optional.  Called once; returns 0. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

/* Required.  Returns 0, or aborts if the code under test broke a promise. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
