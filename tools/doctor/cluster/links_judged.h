// From the links' figures to what is at fault: a host's rail, the path between two hosts, or all of them.
#pragma once

#include <set>

#include "tools/doctor/cluster/cluster.h"

namespace braid::doctor {

// Marks as slow the links under their floor, or far under what the same rail of other hosts carries.
void gradeLinks(double minGbps, Cluster& cluster);

// Rails that are known to be at fault, and on which each further trial would take many seconds.
std::set<LinkEnd> hopelessRails(const Cluster& cluster);

// Slow links that no host accounts for, and that are not all there is.
std::vector<Link> doubtfulLinks(const Cluster& cluster);

// Adds the findings for the graded links, and for hosts that have none.
void explainLinks(Cluster& cluster);

}  // namespace braid::doctor
