// What the launcher's variables say of this process. Each is empty if none says it.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace braid::launcher {

inline std::string firstSet(std::initializer_list<const char*> names) {
  constexpr size_t kMaxBytes = 100;
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0)
      return std::string(std::string_view(value).substr(0, kMaxBytes));
  }
  return {};
}

inline std::string node() { return firstSet({"NCCL_HOSTID"}); }

inline std::string rank() {
  return firstSet({"RANK", "OMPI_COMM_WORLD_RANK", "HOROVOD_RANK", "PMI_RANK", "SLURM_PROCID"});
}

inline std::string gpu() {
  return firstSet({"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "HOROVOD_LOCAL_RANK", "SLURM_LOCALID",
                   "CUDA_VISIBLE_DEVICES"});
}

inline std::string job() {
  return firstSet({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"});
}

}  // namespace braid::launcher
