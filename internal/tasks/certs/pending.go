package certs

// pendingSerial and pendingCA stand in a plan for what a Task has yet to make,
// so that a diff shows the objects that will change. Those objects are held, so
// neither is ever written.
const pendingSerial = "to-be-issued"

// pendingCA is a real certificate because a CRD's caBundle must parse, even in
// a dry run. Its key was never stored.
const pendingCA = `-----BEGIN CERTIFICATE-----
MIIBCzCBvgIBATAFBgMrZXAwMjEwMC4GA1UEAwwnZXZlbmtlZWw6IGEgQ0EgdGhh
dCBpcyB5ZXQgdG8gYmUgaXNzdWVkMB4XDTI2MTIyNTA1MjkwMFoXDTI2MTIyNjA1
MjkwMFowMjEwMC4GA1UEAwwnZXZlbmtlZWw6IGEgQ0EgdGhhdCBpcyB5ZXQgdG8g
YmUgaXNzdWVkMCowBQYDK2VwAyEArY+LINHkTf1j5nQaiG/ixS4CF8Cl8oaLxKSw
DRGSVwwwBQYDK2VwA0EAzT5Rw9xPAn2lk5qkJ5JzhxiokUM1Bp50CY+v/muol5F6
oDFawnOUErZ/db8KKDIoiybawrYqE9AsTRTVOlUxAg==
-----END CERTIFICATE-----
`
