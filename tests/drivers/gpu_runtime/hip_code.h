// The "code object" that the stand-in hiprtc hands to the stand-in HIP runtime: a tag, then the source.
#pragma once

#define ARCHITECTURE "gfx90a:sramecc+:xnack-"
#define CODE_TAG "built for " ARCHITECTURE "\n"
