#include "net_ib/verbs/lag.h"

#include <infiniband/mlx5dv.h>

#include "plugin/base/os/process.h"

namespace braid::verbs {
namespace {

struct Mlx5Library {
  SharedLibrary file{"libmlx5.so.1"};

  BRAID_REQUIRED(isSupported, mlx5dv_is_supported);
  BRAID_REQUIRED(queryDevice, mlx5dv_query_device);
  BRAID_REQUIRED(modifyLagPort, mlx5dv_modify_qp_lag_port);
};

}  // namespace

void chooseLagPort(ibv_qp& qp, uint32_t turn) {
  const Mlx5Library& mlx5 = perProcess<Mlx5Library>();
  if (!mlx5.file.status().ok() || !mlx5.isSupported(qp.context->device)) return;
  mlx5dv_context bond{.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};
  if (mlx5.queryDevice(qp.context, &bond) == 0 && (bond.comp_mask & MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS) != 0 &&
      bond.num_lag_ports > 1)
    mlx5.modifyLagPort(&qp, turn % bond.num_lag_ports + 1);
}

}  // namespace braid::verbs
