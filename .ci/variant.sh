# shellcheck shell=bash
# Builds and tests a variant of the engine in a scratch folder. Sourced by the other scripts.
project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH # which could hide the build under test
ccache=$(command -v ccache || true)

# Copies the project without its build products, and enters the copy.
enter_copy() {
    mkdir "$scratch/project"
    git -C "$project" ls-files -z --cached --others --exclude-standard |
        tar -C "$project" --null --files-from - -c | tar -C "$scratch/project" -x
    cd "$scratch/project" || exit
}

# Builds in place with the caller's CC and CFLAGS. `python -m pytest` then imports this build.
build_engine() {
    CC="$ccache ${CC:-gcc}" CFLAGS="-Werror ${CFLAGS:-}" \
        python setup.py --quiet build_ext --inplace --force > /dev/null
}

# Prints the project's requirements, with those of the given extras.
requirements() {
    python - "$@" <<'PYTHON'
import re, sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
def expand(extras):
    for extra in extras:
        for requirement in project["optional-dependencies"][extra]:
            own = re.fullmatch(r"fastmlp\[(.*)\]", requirement)
            yield from expand(own[1].split(",")) if own else [requirement]
print(*project["dependencies"], *expand(sys.argv[1:]))
PYTHON
}

conda_environment() {
    [[ -d $1 ]] || micromamba create --quiet --yes --channel conda-forge --prefix "$@"
}
