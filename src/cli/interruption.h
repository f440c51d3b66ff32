#pragma once

namespace kiln::cli {

/// From now on Ctrl-C, SIGTERM, a hang-up and a closed pipe are only noted, so that files can be finished. A second
/// Ctrl-C or SIGTERM ends the program at once.
void defer_interruptions();
bool is_interrupted();
/// Ends the program by the signal that was noted, if any was.
void end_if_interrupted();

}  // namespace kiln::cli
