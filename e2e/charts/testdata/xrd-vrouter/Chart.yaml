apiVersion: v2
name: xrd-vrouter
version: 1.0.6
