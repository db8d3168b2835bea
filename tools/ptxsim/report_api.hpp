// The one entry point that the CUDA driver lacks. README.md describes the report.
#pragma once

/// JSON for all that happened since the previous call, valid until the thread's next. Counting starts with the first.
extern "C" [[gnu::visibility("default")]] const char* ptxsimTakeReport();
