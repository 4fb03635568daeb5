"""Builds the C kernels once for each vector width. Without a compiler, the package installs without them."""

import os
import platform
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("lodtrain/backends/csrc")
FLAGS = ["-std=gnu11", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv", "-pthread"]
FLAGS += ["-Wno-unused-but-set-variable"]  # EACH_ROW declares a row and a sequence for every loop
LAST_FLAGS = os.environ.get("LODTRAIN_CFLAGS", "").split()  # unlike CFLAGS, these override the ones above
BUILDS = {"portable": []}
if platform.machine() == "x86_64" and "universal" not in sysconfig.get_platform():
    BUILDS |= {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512bw", "-mavx512dq", "-mfma"]}
# One wheel serves every Python from 3.11 on, but for the free-threaded ones, which have no limited API.
IS_LIMITED = not sysconfig.get_config_var("Py_GIL_DISABLED")
API_MACROS = [("Py_LIMITED_API", "0x030B0000")] if IS_LIMITED else []


class BuildEachWidth(build_ext):
    """The builds share one source file, so they must take turns at its object file."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = None


setup(
    cmdclass={"build_ext": BuildEachWidth},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if IS_LIMITED else {},
    ext_modules=[
        Extension(
            f"lodtrain.backends._{name}",
            sources=[str(SOURCES / "bindings.c")],
            depends=sorted(map(str, SOURCES.rglob("*.[ch]"))),
            define_macros=[("MODULE", f"_{name}"), *API_MACROS],
            extra_compile_args=FLAGS + flags + LAST_FLAGS,
            extra_link_args=["-pthread", *LAST_FLAGS],
            libraries=["m"],
            py_limited_api=IS_LIMITED,
            optional=True,
        )
        for name, flags in BUILDS.items()
    ],
)
