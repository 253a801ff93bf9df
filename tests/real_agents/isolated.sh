#!/bin/sh
# Runs a command with loopback as its only network, an empty environment and private temporary
# folders, so that the real programs cannot reach a paid service or leave anything behind.
exec unshare --map-root-user --net --mount sh -ec '
    ip link set lo up
    mount -t tmpfs tmpfs /tmp
    mount -t tmpfs tmpfs /var/tmp
    mkdir -p "$PWD" /var/tmp/home
    mount --no-canonicalize --rbind . "$PWD"  # the checkout may itself be under /tmp
    cd "$PWD"
    exec env -i PATH=/usr/bin:/bin HOME=/var/tmp/home OUTLIVE_TEST_AGENTS=build/agents "$@"
' sh OUTLIVE_TEST_NODE="$(node --print process.execPath)" "$@"
