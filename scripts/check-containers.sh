#!/usr/bin/env bash
# Builds the CPU and JetPack images with buildah on a Debian base that is made here, and maps a
# scene in each as its own user. No image registry is used, so NVIDIA's bases are not tried: in
# their place the base has a `tensorrt` that fails to load, as the real one does without its host.
# Needs root, buildah and mmdebstrap.
. "$(dirname "$0")/common.sh"

export BUILDAH_ISOLATION=chroot
buildah=(buildah --root "$work/images" --runroot "$work/state")
trap '"${buildah[@]}" rm --all > /dev/null; umount -q "$work"/images/overlay || true; rm -rf --one-file-system "$work"' EXIT

make_base() {
  rm -rf base
  mmdebstrap --variant=minbase --aptopt="$work/apt.conf" --dpkgopt=force-unsafe-io bookworm base
}

# The base reaches packages as this machine does.
apt-config dump | grep -E '^Acquire::(Check-|https?::)' > apt.conf || true
echo 'Acquire::Retries "3";' >> apt.conf
retry make_base
for setting in /usr/local/share/ca-certificates /etc/pip.conf; do
  [ ! -e "$setting" ] || cp -rL --parents "$setting" base
done
mkdir -p base/usr/lib/python3/dist-packages
echo 'raise ImportError("libnvdla_compiler.so: cannot open shared object file")' \
  > base/usr/lib/python3/dist-packages/tensorrt.py
container=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$container" base /
"${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$container"
"${buildah[@]}" commit --quiet --rm "$container" debian-base > /dev/null

copy_sources sources
for image in cpu jetpack6 jetpack7; do
  # The files start with the same steps, which --layers runs only once.
  retry "${buildah[@]}" build --layers --pull-never --tag "$image" \
    --build-arg BASE_IMAGE=localhost/debian-base --build-arg RENDER_GID=993 \
    --file "sources/docker/$image.Dockerfile" sources
  container=$("${buildah[@]}" from --pull-never "$image")
  entry=$("${buildah[@]}" inspect --format '{{index .OCIv1.Config.Entrypoint 0}}' "$container")
  inside=("${buildah[@]}" run --volume "$stored:/input:ro" "$container" --)

  "${inside[@]}" "$entry" infer /input/scene.npy --engine /input/model.onnx --backend native -o map.npy
  "${inside[@]}" cmp /data/map.npy /input/map.npy
  [ "$("${inside[@]}" stat -c %U /data/map.npy)" = elnas ]
  if [ "$image" != cpu ]; then
    "${inside[@]}" id -G | grep -w 993
    "${inside[@]}" "$entry" doctor | grep -F nvidia-l4t-dla-compiler > /dev/null
  fi
  echo "The $image image maps a scene as its own user."
done
