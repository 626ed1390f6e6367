//go:build !linux && !darwin

package sqlcat

func networkFileSystem(string) string { return "" }
