// A stand-in libhiprtc. It insists on the device's whole architecture name, and compiles nothing.
#include <hip/hiprtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hip_code.h"

static const char LOG[] = "kernels.cu:1:1: note: a line to skip\nkernels.cu:1:1: error: the stand-in was told to fail\n";

struct _hiprtcProgram {
  bool compiled;
  char code[];
};

const char *hiprtcGetErrorString(hiprtcResult result) {
  return result == HIPRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION" : "Invalid HIPRTC error code";
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int count,
                                 const char **headers, const char **names) {
  if (count) return HIPRTC_ERROR_INVALID_INPUT;
  *program = calloc(1, sizeof **program + sizeof CODE_TAG + strlen(source));
  return sprintf((*program)->code, CODE_TAG "%s", source), HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char **options) {
  for (int i = 0; i < count && !getenv("STAND_IN_NO_COMPILER"); i++)
    program->compiled |= !strcmp(options[i], "--offload-arch=" ARCHITECTURE);
  return program->compiled ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size) {
  return *size = strlen(LOG), HIPRTC_SUCCESS;
}

// Like AMD's, it leaves out the final NUL.
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) {
  return memcpy(log, LOG, sizeof LOG - 1), HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size) {
  *size = strlen(program->code) + 1;
  return program->compiled ? HIPRTC_SUCCESS : HIPRTC_ERROR_INVALID_PROGRAM;
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) { return strcpy(code, program->code), HIPRTC_SUCCESS; }

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program) { return free(*program), HIPRTC_SUCCESS; }
