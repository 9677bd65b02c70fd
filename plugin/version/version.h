#pragma once

namespace braid {

// The release and the commit, such as "0.2.0+171.g66df016". BRAID_VERSION is the release alone.
extern const char* const kBuildVersion;

}  // namespace braid
