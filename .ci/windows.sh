# shellcheck shell=bash disable=SC2154  # .ci/portability sets the folders
# Builds the Windows wheel with zig, and runs Windows' Python under Wine. Sourced by portability.
winpy=$cache/windows-python
site=$winpy/Lib/site-packages

# pip reads markers for the host, so the requirements that only Windows has are named too.
pip_for_windows() {
    pip install --quiet --only-binary :all: --python-version 3.11 --platform win_amd64 \
        --no-compile --root-user-action ignore "$@"
}

fetch_windows_python() {
    [[ -d $site/numpy ]] && return
    CONDA_OVERRIDE_WIN=10 conda_environment "$winpy" --platform win-64 python=3.11
    rm -rf "${winpy:?}/lib" # which Wine cannot tell from Lib
    # shellcheck disable=SC2046  # one word for each requirement
    pip_for_windows --target "$site" $(requirements test) colorama tzdata
    # Polars asks this library for random bytes, and Wine 8 lacks it.
    "$(zig_for x86_64-windows-gnu)" -shared -O2 -x c - -ladvapi32 \
        -o "$winpy/bcryptprimitives.dll" <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(BYTE *to, SIZE_T size) { return RtlGenRandom(to, size); }
C
}

# Leaves the wheel in $scratch/wheel. setuptools names files for the host, so they are renamed.
build_windows_wheel() {
    local zig unpacked=$scratch/unpacked
    zig=$(zig_for x86_64-windows-gnu)
    CC="$ccache $zig" LDSHARED="$zig -shared -s $winpy/libs/python3.lib" \
        CFLAGS="-Werror -DMS_WIN64 -DNDEBUG -I$winpy/include -I$site/numpy/_core/include" \
        python -m build --no-isolation --outdir "$scratch/built" > "$scratch/log" 2>&1 ||
        { cat "$scratch/log" >&2 && return 1; }
    python -m wheel unpack --dest "$unpacked" "$scratch"/built/*.whl > /dev/null
    for module in "$unpacked"/*/fastmlp/_engine/*.abi3.so; do
        mv "$module" "${module%.abi3.so}.pyd"
    done
    mkdir "$scratch/wheel"
    python -m wheel pack --dest-dir "$scratch/wheel" "$unpacked"/* > /dev/null
    python -m wheel tags --remove --platform-tag win_amd64 "$scratch"/wheel/*.whl
}

# Wine's own C runtime lacks a function that NumPy needs, and its console needs a terminal.
windows_python() {
    WINEPREFIX=$cache/wine WINEDEBUG=-all WINEPATH="Z:$winpy;Z:$winpy/Library/bin" \
        WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b" \
        PYTHONPATH=Z:$scratch/site wine "$winpy/python.exe" "$@" < /dev/null 2>&1 | cat
}
