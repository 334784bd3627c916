"""do-mpc in closed loop on a sampled state-space plant, with range and rate limits."""

import json
import sys
import time
import warnings

import casadi
import numpy as np

with warnings.catch_warnings(action="ignore"):
    import do_mpc
casadi.GlobalOptions.setNumpyMode(-1)


def controller(A, B, C, setpoint, limit, rate, horizon, move_weight):
    model = do_mpc.model.Model("discrete")
    x = model.set_variable("_x", "x", (len(A), 1))
    u = model.set_variable("_x", "u", (B.shape[1], 1))
    move = model.set_variable("_u", "move", (B.shape[1], 1))
    A, B, C = (casadi.sparsify(casadi.DM(matrix)) for matrix in (A, B, C))
    model.set_rhs("x", A @ x + B @ (u + move))
    model.set_rhs("u", u + move)
    model.set_expression("error", casadi.sumsqr(C @ x - setpoint))
    model.set_expression("effort", casadi.sumsqr(move))
    model.setup()

    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = horizon, 1
    mpc.settings.supress_ipopt_output()
    error = model.aux["error"]
    mpc.set_objective(mterm=error, lterm=error + move_weight * model.aux["effort"])
    mpc.set_rterm(move=0)
    for kind, name, size in [("_x", "u", limit), ("_u", "move", rate)]:
        mpc.bounds["lower", kind, name], mpc.bounds["upper", kind, name] = -size, size
    mpc.setup()
    mpc.set_initial_guess()
    return mpc


given = np.load(sys.argv[1])
A, B, C, setpoint = (given[name] for name in ("A", "B", "C", "setpoint"))
mpc = controller(
    A, B, C, setpoint, *(given[k].item() for k in ("limit", "rate", "horizon", "price"))
)
x, u, seconds, iae = np.zeros(len(A)), np.zeros(B.shape[1]), [], 0.0
for _ in range(given["samples"]):
    iae += np.abs(C @ x - setpoint).sum()
    start = time.process_time()
    u = u + mpc.make_step(np.r_[x, u]).ravel()
    seconds.append(time.process_time() - start)
    x = A @ x + B @ u
print(json.dumps({"seconds": np.mean(seconds), "iae": iae}))
