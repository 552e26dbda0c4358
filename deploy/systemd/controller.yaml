# Each key is a flag of `gfxfarm controller`. Secrets go in controller.env beside this file.
listen: 127.0.0.1:7400
# keep: 90d
# tls-cert: /etc/gfxfarm/tls/chain.pem
# tls-key: /etc/gfxfarm/tls/key.pem
