"""Builds the Cython engine in src_c/ as the package fastmlp._engine."""

import os
import shutil
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src_c")
GENERATED = Path("build", "cython")
C_SOURCES = {
    "kernels": sorted(SOURCES.glob("kernels/*.c")),
    "fastmlp_threads": [SOURCES / "pool.c"],
}
# Multiply-adds are fused by hand, so that results do not depend on how a loop was compiled.
GNU_FLAGS = ["-O3", "-g0", "-Wall", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
MSVC_FLAGS = ["/O2", "/std:c11", "/experimental:c11atomics"]
# Free-threaded Python has no limited API. It turns the GIL on when it imports the engine.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
MACROS = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
if LIMITED_API:
    MACROS.append(("Py_LIMITED_API", "0x030B0000"))


class BuildEngine(build_ext):
    """Adds the flags of the compiler in use."""

    def build_extensions(self) -> None:
        for extension in self.extensions:
            msvc = self.compiler.compiler_type == "msvc"
            extension.extra_compile_args = MSVC_FLAGS if msvc else GNU_FLAGS
        super().build_extensions()


def engine_module(source: Path) -> Extension:
    return Extension(
        f"fastmlp._engine.{source.stem}",
        [path.as_posix() for path in (source, *C_SOURCES.get(source.stem, []))],
        depends=[path.as_posix() for path in SOURCES.rglob("*.h")],
        include_dirs=[str(SOURCES), numpy.get_include()],
        define_macros=MACROS,
        py_limited_api=LIMITED_API,
    )


# Cython looks for a cimported module's declarations under its package's path.
declarations = GENERATED / "fastmlp" / "_engine"
declarations.mkdir(parents=True, exist_ok=True)
for pxd in SOURCES.glob("*.pxd"):
    shutil.copy2(pxd, declarations)

setup(
    ext_modules=cythonize(
        [engine_module(source) for source in sorted(SOURCES.glob("*.pyx"))],
        build_dir=str(GENERATED),
        include_path=[str(GENERATED)],
        compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
    ),
    cmdclass={"build_ext": BuildEngine},
    options={
        "bdist_wheel": {"py_limited_api": "cp311"} if LIMITED_API else {},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
