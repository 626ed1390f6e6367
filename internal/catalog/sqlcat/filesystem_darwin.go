package sqlcat

import "syscall"

// mountLocal is MNT_LOCAL of <sys/mount.h>.
const mountLocal = 0x1000

// networkFileSystem names the file system that holds dir, if that is known to be shared over a network.
func networkFileSystem(dir string) string {
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Flags&mountLocal != 0 {
		return ""
	}
	return "a network file system"
}
