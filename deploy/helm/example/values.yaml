warmlog:
  # The image is yours to build, so set image.repository and image.tag when you install.
  ownNamespace: true
  encryption: true
  config:
    # The feeds that the controller will ask for, so that a standby is warm too. Typed Go clients ask for protobuf.
    watch:
      - {resource: pods, protobuf: true}
      - {resource: secrets, protobuf: true}
