package sqlcat

import "syscall"

// networkFileSystems are keyed by the magic numbers that statfs reports.
var networkFileSystems = map[uint32]string{
	0x6969:     "NFS",
	0x517b:     "SMB",
	0xfe534d42: "SMB",
	0xff534d42: "CIFS",
	0x00c36400: "CephFS",
	0x0bd00bd0: "Lustre",
	0x5346414f: "AFS",
}

// statfs is a variable because a test cannot mount a network file system.
var statfs = syscall.Statfs

// networkFileSystem names the file system that holds dir, if that is known to be shared over a network.
func networkFileSystem(dir string) string {
	var fs syscall.Statfs_t
	if statfs(dir, &fs) != nil {
		return ""
	}
	return networkFileSystems[uint32(fs.Type)] //nolint:gosec // Magic numbers have 32 bits.
}
