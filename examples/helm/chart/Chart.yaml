apiVersion: v2
name: guestbook
description: A chart that generates a password and a CA, and has a hook.
version: 0.1.0
