"""The plain Stan models in stan/, compiled once and run with Stan's defaults on every core.

They need cmdstanpy and CmdStan, such as conda-forge's. STAN_BUILD names a folder in which to keep the executables.
"""

import logging
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from cmdstanpy import CmdStanMCMC, CmdStanModel


def timed_sample(name: str, data: dict[str, Any], **settings: int) -> tuple[CmdStanMCMC, float]:
    """The fit, and its wall time without compiling."""
    logging.getLogger("cmdstanpy").disabled = True
    build = os.environ.get("STAN_BUILD") or tempfile.mkdtemp()
    model = CmdStanModel(stan_file=shutil.copy2(Path(__file__).parent / "stan" / f"{name}.stan", build))
    start = time.perf_counter()
    fit = model.sample(data, seed=1, parallel_chains=os.cpu_count(), show_progress=False, **settings)
    return fit, time.perf_counter() - start
