# The feeds that the controller will ask for, so that a standby is warm too. Typed Go clients ask for protobuf.
watch:
  - {resource: pods, protobuf: true}
  - {resource: secrets, protobuf: true}
