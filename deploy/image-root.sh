#!/bin/sh
# image-root.sh BINARY FOLDER: lays out all that the image holds.
set -eu
binary=$1 root=$2

install -D "$binary" "$root/usr/bin/warmlog"
libraries=$(ldd "$binary")
for library in $(echo "$libraries" | grep -o '/[^ ]*'); do
  install -D "$library" "$root$library"
done

# For a hook or a collector behind https. The API server's authority comes with the service account.
authorities=/etc/ssl/certs/ca-certificates.crt
install -D -m 0644 "$authorities" "$root$authorities"
