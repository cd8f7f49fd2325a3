#!/bin/sh
# Turns the Debian root in $1 into a guest that boots quickly and then waits for a job.
set -eu
root=${1:?}
units=$root/etc/systemd/system

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
: >"$root/etc/fstab"
od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$root/etc/machine-id"
mkdir -p "$root/memgov"
install -m 755 "$(dirname "$0")/agent.sh" "$root/usr/local/sbin/guest-agent"

# The guest boots to this unit, not to multi-user.target, so no installed service starts unasked.
cat >"$units/agent.service" <<EOF
[Unit]
Description=Runs the job that the host passes in
Wants=dbus.service
After=dbus.service
AllowIsolate=yes

[Service]
ExecStart=/usr/local/sbin/guest-agent
OOMScoreAdjust=-1000
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=524288
IgnoreSIGPIPE=no
EOF

for unit in timers.target tmp.mount ldconfig.service kmod-static-nodes.service \
	modprobe@.service dev-hugepages.mount dev-mqueue.mount proc-sys-fs-binfmt_misc.automount \
	sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount \
	sys-kernel-tracing.mount systemd-binfmt.service systemd-firstboot.service \
	systemd-journal-catalog-update.service systemd-journal-flush.service \
	systemd-modules-load.service systemd-pstore.service systemd-random-seed.service \
	systemd-remount-fs.service systemd-sysusers.service systemd-tmpfiles-setup-dev.service \
	systemd-tmpfiles-setup-dev-early.service systemd-update-done.service \
	systemd-update-utmp.service; do
	ln -sf /dev/null "$units/$unit"
done

# Generators run at boot and at every daemon-reload, and none has work to do here.
mkdir -p "$root/etc/systemd/system-generators"
for generator in "$root"/usr/lib/systemd/system-generators/*; do
	ln -sf /dev/null "$root/etc/systemd/system-generators/${generator##*/}"
done

mkdir -p "$root/etc/systemd/journald.conf.d"
cat >"$root/etc/systemd/journald.conf.d/guest.conf" <<EOF
[Journal]
Storage=volatile
ReadKMsg=no
RateLimitBurst=0
EOF

# The smallest initrd that will do: it loads the disk's driver, which Debian builds as a module.
[ ! -e "$root/boot/initrd" ] || exit 0
version=$(ls "$root/usr/lib/modules")
chroot "$root" depmod "$version"
mkdir -p "$root/initrd/dev" "$root/initrd/root"
cp "$root/usr/bin/busybox" "$root/initrd"
echo '#!/busybox sh' >"$root/initrd/init"
chmod +x "$root/initrd/init"
chroot "$root" modprobe --set-version "$version" --show-depends --all virtio_pci virtio_blk |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
	cp "$root$module" "$root/initrd"
	echo "/busybox insmod /${module##*/}" >>"$root/initrd/init"
done
cat >>"$root/initrd/init" <<EOF
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o noatime,noinit_itable /dev/vda /root
exec /busybox switch_root /root /sbin/init
EOF
ln -sf "vmlinuz-$version" "$root/boot/kernel"
chroot "$root" sh -c 'cd /initrd && find . | busybox cpio -o -H newc >/initrd.cpio'
rm -r "$root/initrd"
mv "$root/initrd.cpio" "$root/boot/initrd"
