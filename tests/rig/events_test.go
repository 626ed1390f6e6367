package rig

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An event whose wording had left the source would make each wait for it hang, and each check of its absence pass.
func TestEveryEventIsInTheSource(t *testing.T) {
	benthos, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/redpanda-data/benthos/v4").Output()
	require.NoError(t, err)
	source := slices.Concat(
		stringsIn(t, filepath.Join(Root(), "internal")),
		stringsIn(t, filepath.Join(Root(), "plugin")),
		stringsIn(t, filepath.Join(strings.TrimSpace(string(benthos)), "internal", "cli")),
	)
	events := stringsIn(t, "events.go")
	require.Contains(t, events, string(LoadEnded))
	for _, event := range events {
		found := slices.ContainsFunc(source, func(text string) bool { return strings.Contains(text, event) })
		assert.True(t, found, "nothing logs %q any more", event)
	}
}

// stringsIn returns the string literals of the Go files at or below a path, but for those of tests.
func stringsIn(t *testing.T, root string) (all []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(text)), text, nil, 0)
		for {
			switch _, kind, literal := s.Scan(); kind {
			case token.EOF:
				return err
			case token.STRING:
				value, _ := strconv.Unquote(literal) // The scanner has checked it.
				all = append(all, value)
			}
		}
	}))
	return all
}
