# Functions shared by check-image and check-map. They require root, and keep all state in a temporary directory.
# BASE_TAR is the path of a cached root file system. PIP_INDEX_URL, PIP_FIND_LINKS and PIP_CERT are passed to builds.
# shellcheck shell=bash

# shellcheck disable=SC2034  # used by the scripts that source this file
repository_root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
work_directory="$(mktemp -d)"
chmod 755 "$work_directory"
trap 'rm -rf "$work_directory"' EXIT
input_directory="$work_directory/input"
output_directory="$work_directory/output"
storage_options=(--root "$work_directory/store" --runroot "$work_directory/run" --storage-driver vfs)

buildah() {
    command buildah "${storage_options[@]}" "$@"
}

# Creates the image clean-base: Debian 12 with Python and without CUDA.
create_base_image() {
    local archive="${BASE_TAR:-$work_directory/base.tar}" container
    [ -f "$archive" ] || mmdebstrap --variant=apt --include=python3,python3-venv,ca-certificates bookworm "$archive"
    container="$(buildah from scratch)"
    buildah add --quiet "$container" "$archive" /
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" clean-base
}

# build_image TAG CONTEXT [OPTION...]
build_image() {
    local name options=()
    for name in PIP_INDEX_URL PIP_FIND_LINKS PIP_CERT; do
        [ -z "${!name:-}" ] || options+=(--build-arg "$name=${!name}")
        [ ! -e "${!name:-}" ] || options+=(--volume "${!name}:${!name}:ro")
    done
    buildah bud --isolation chroot --pull-never "${options[@]}" --build-arg BASE_IMAGE=clean-base --tag "$1" "${@:3}" "$2"
}

# run_offline [OPTION...] CONTAINER -- COMMAND...
# `buildah run` in a network namespace with only loopback, with the input and output directories mounted.
run_offline() {
    unshare --net bash -c 'ip link set lo up && exec "$@"' - \
        buildah "${storage_options[@]}" run --isolation chroot \
        --volume "$input_directory:/var/holoscan/input:ro" --volume "$output_directory:/var/holoscan/output" "$@"
}

# copy_input DICOM_DIRECTORY: the copy is readable by any user.
copy_input() {
    cp -rL "$1" "$input_directory"
    chmod -R a+rX "$input_directory"
}

reset_output() {
    rm -rf "$output_directory"
    install -d -m 777 "$output_directory"
}

# check_output UID: fails unless a lesion was reported, and the SR is owned by UID.
check_output() {
    cat "$output_directory/report.csv"
    grep -Eq ',(ok|no-risk),' "$output_directory/report.csv"
    [ -n "$(find "$output_directory" -name sr.dcm -uid "$1" -size +0)" ]
}
