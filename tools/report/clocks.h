#pragma once

#include "tools/report/record.h"

namespace braid::tools::report {

// Moves the records' times to the clock that most of them keep. All ranks open a communicator, and both ends
// a connection, at about the same moment, which shows how far their clocks differ.
void alignClocks(std::vector<Record>& records);

}  // namespace braid::tools::report
