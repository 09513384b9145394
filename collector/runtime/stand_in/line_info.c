// Adds `-lineinfo` to what a program compiles or links while it runs. Only then does the cubin
// hold its PTX.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { NVRTC_INTERNAL_ERROR = 11, NVJITLINK_INTERNAL_ERROR = 6, MOST_OPTIONS = 4096 };

// Both functions take a handle or a place for one, a count, and so many options.
typedef int function(void *, int, const char *const *);

// Not found by the usual search if the library was loaded privately, as Python's extensions are.
static function *find(const char *library, const char *name) {
  function *found = dlsym(RTLD_NEXT, name);
  for (int version = 13; version >= 12 && !found; version--) {
    char file[64];
    snprintf(file, sizeof file, "%s.so.%d", library, version);
    void *loaded = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded) found = dlsym(loaded, name), dlclose(loaded);
  }
  return found;
}

static int keeps_lines(const char *option) {
  return strstr(option, "-lineinfo") || strstr(option, "-generate-line-info") ||
         strstr(option, "-device-debug") || !strcmp(option, "-G") || !strcmp(option, "-g");
}

static int call(function *real, void *handle, int count, const char *const *options) {
  if (count < 0 || count >= MOST_OPTIONS || (count && !options)) return real(handle, count, options);
  const char *all[count + 1];
  for (int index = 0; index < count; index++) {
    if (!options[index] || keeps_lines(options[index])) return real(handle, count, options);
    all[index] = options[index];
  }
  all[count] = "-lineinfo";
  return real(handle, count + 1, all);
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
  function *real = find("libnvrtc", __func__);
  return real ? call(real, program, count, options) : NVRTC_INTERNAL_ERROR;
}

int nvJitLinkCreate(void *result, int count, const char *const *options) {
  function *real = find("libnvJitLink", __func__);
  return real ? call(real, result, count, options) : NVJITLINK_INTERNAL_ERROR;
}
