# Sourced by the other scripts. Leaves the shell in the root of the checkout.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

build_packages=(g++ cmake ninja-build pkg-config libcli11-dev libfmt-dev libjpeg-dev libpng-dev libprotozero-dev
  libstb-dev libtiff-dev libwebp-dev libxxhash-dev libyaml-dev nlohmann-json3-dev fonts-dejavu-core)
test_packages=(libgtest-dev libbenchmark-dev ffmpeg libavformat-dev libffmpeg-nvenc-dev libswscale-dev gir1.2-gst-rtsp-server-1.0
  gstreamer1.0-plugins-good gstreamer1.0-plugins-ugly python3-dev python3-gi python3-venv time)

# A compiler takes about 1 GB, which small boards lack for every core.
job_count() {
  local gigabytes=$(($(awk '/^MemTotal/ {print $2}' /proc/meminfo) / 1000000))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((gigabytes < 1 ? 1 : gigabytes < $(nproc) ? gigabytes : $(nproc)))}"
}

# alone COMMAND... waits until no other script of this checkout is installing.
alone() {
  mkdir -p build
  { flock 8 && "$@" 8>&-; } 8>build/install.lock
}

# install_packages NAME... installs those that are missing. Without apt, CMake will name what it cannot find.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local name missing=() as_root=()
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3
    -o DPkg::Lock::Timeout=120)
  alone "${apt[@]}" update || true # one broken source need not matter
  alone "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null || {
    echo "error: cannot install them. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  }
}

# configure FOLDER [CMAKE_OPTION...]. Compiling files in batches takes less than half the time.
configure() {
  local folder=$1
  shift
  [[ -e $folder/CMakeCache.txt ]] || set -- -G Ninja -DCMAKE_UNITY_BUILD=ON "$@"
  cmake -S . -B "$folder" --log-level=WARNING "$@" >/dev/null
}

fill_venv() {
  cmp -s tests/requirements.txt .venv/requirements.txt && return
  echo "Installing tests/requirements.txt into .venv"
  python3 -m venv .venv
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile --retries 8 -r tests/requirements.txt
  cp tests/requirements.txt .venv/
}

# Sets $python to $KILN_PYTHON, or else to an environment in .venv that has tests/requirements.txt.
prepare_python() {
  python=${KILN_PYTHON:-$PWD/.venv/bin/python}
  [[ -n ${KILN_PYTHON:-} ]] || alone fill_venv
}
