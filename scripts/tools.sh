# Shared by the install scripts, which keep what they fetch in .tools.

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

have() { command -v "$1" >/dev/null 2>&1; }

# from_conda FOLDER ARGUMENT... installs conda-forge packages into .tools/FOLDER.
from_conda() {
	have micromamba || return 1
	prefix=$tools/$1
	shift
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}
