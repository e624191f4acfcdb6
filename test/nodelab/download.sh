#!/bin/bash
# Downloads the programs of the node lab into the current directory, and installs nothing.
#   kubernetes/  the control plane and kubectl
#   root/usr/    what a node adds to the machine's /usr
#   busybox/     the file system of the BusyBox image
set -euo pipefail

micromamba create --quiet --yes --prefix "$PWD/kubernetes" --override-channels --channel conda-forge \
	kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3

# apt gets lists of its own, because the machine's may be missing or out of date.
mkdir -p apt/lists/partial root/usr/bin busybox/{bin,tmp}
apt=(apt-get -qq -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User=root)
"${apt[@]}" update
(cd apt && "${apt[@]}" download containerd runc libseccomp2 containernetworking-plugins busybox-static \
	iptables libip4tc2 libip6tc2 libxtables12 libnftnl11 libmnl0 conntrack libnetfilter-conntrack3 libnfnetlink0 \
	dbus-daemon libdbus-1-3 libapparmor1 libexpat1)

# With these links, files that a package keeps in /bin, /sbin or /lib land in /usr.
for dir in bin sbin lib; do
	mkdir -p root/usr/$dir
	ln -s usr/$dir root/$dir
done
for package in apt/*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory root
done
rm -r apt

# These links are otherwise made by the package's installation script.
for name in ip{,6}tables{,-save,-restore}; do
	ln -s xtables-nft-multi "root/usr/sbin/$name"
done
ln kubernetes/bin/{kubelet,kube-proxy} root/usr/bin/

cp root/usr/bin/busybox busybox/bin/
chmod 1777 busybox/tmp
for applet in $(busybox/bin/busybox --list); do
	[[ $applet == busybox ]] || ln -s busybox "busybox/bin/$applet"
done
