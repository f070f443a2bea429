#!/bin/sh
# Runs real_build.py in a Debian 13 chroot, which has ONNX Runtime's source and its dependencies as packages.
# usage, as root: real_build.sh FOLDER [ARGUMENT...]      Needs debootstrap, 8 GB of disk and a core-hour.
set -eu
project=$(dirname "$(dirname "$(realpath "$0")")")
root=$(realpath -m "${1:?Name a folder to work in}")/root
shift

if [ ! -e "$root/.bootstrapped" ]; then
  mkdir -p "$root"
  debootstrap --variant=minbase --include=ca-certificates trixie "$root"
  sed -n 's/^deb /deb-src /p' "$root/etc/apt/sources.list" >"$root/etc/apt/sources.list.d/source.list"
  DEBIAN_FRONTEND=noninteractive chroot "$root" sh -ec '
    apt-get update
    apt-get install -y --no-install-recommends dpkg-dev git ccache python3-venv python3-dev
    apt-get build-dep -y --no-install-recommends onnxruntime
    mkdir -p /source && cd /source && apt-get source onnxruntime'
  touch "$root/.bootstrapped"
fi
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
mkdir -p "$root/project"

# The mounts end with this namespace.
exec unshare --mount sh -ec '
  root=$1 project=$2
  shift 2
  mount -t proc proc "$root/proc"
  mount --rbind /dev "$root/dev"
  mount --bind -o ro "$project" "$root/project"
  chroot "$root" sh -ec "python3 -m venv /venv && /venv/bin/pip install --quiet --editable /project"
  exec chroot "$root" /venv/bin/python /project/benchmarks/real_build.py /source/"$(basename "$root"/source/*/)" /bench "$@"
' sh "$root" "$project" "$@"
