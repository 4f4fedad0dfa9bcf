// Preloaded into Node, this reports each JavaScript array that TensorFlow lets go of, and on which thread.
// TensorFlow shares only arrays that happen to be aligned. Here every array is held as long as a shared one would be.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void (*Deallocator)(void *data, size_t length, void *argument);
typedef void *(*NewTensor)(int type, const int64_t *shape, int rank, void *data, size_t length, Deallocator, void *);
typedef struct { void *data; Deallocator release; void *argument; } Array;

static void report(void *copy, size_t length, void *held) {
  Array *array = held;
  int on_main = gettid() == getpid();
  fputs(on_main ? "free on main\n" : "free off main\n", stderr);
  if (on_main) array->release(array->data, length, array->argument);
  free(copy);
  free(array);
}

void *TF_NewTensor(int type, const int64_t *shape, int rank, void *data, size_t length, Deallocator release, void *argument) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  NewTensor real = dlsym(dlopen("libtensorflow.so.2", RTLD_LAZY | RTLD_NOLOAD), "TF_NewTensor");
  if (!strstr(caller.dli_fname, ".node")) return real(type, shape, rank, data, length, release, argument);

  Array *array = malloc(sizeof(Array));
  *array = (Array){data, release, argument};
  return real(type, shape, rank, memcpy(aligned_alloc(64, (length / 64 + 1) * 64), data, length), length, report, array);
}
