# Lets the gfxfarm agent make the user namespaces in which bubblewrap confines its tests.
abi <abi/4.0>,
include <tunables/global>

profile gfxfarm /usr/bin/gfxfarm{,-agent} flags=(unconfined) {
  userns,
}

profile gfxfarm-joined @{HOME}/.local/bin/gfxfarm-agent flags=(unconfined) {
  userns,
}
