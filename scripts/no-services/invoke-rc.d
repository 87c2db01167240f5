#!/bin/sh
# SPDX-License-Identifier: MIT
# Stands in for Debian's four service helpers while scripts/setup.sh installs packages. A new
# service is not started, and is recorded as disabled, so that upgrades leave it off too.
name=${0##*/}
case "$name $*" in
"invoke-rc.d "* | "deb-systemd-invoke "*) exit 0 ;;
"deb-systemd-helper "*was-enabled*) exit 1 ;;
"update-rc.d $1 defaults"*) set -- "$1" defaults-disabled ;;
esac
PATH=/usr/sbin:/usr/bin:/sbin:/bin exec "$name" "$@"
