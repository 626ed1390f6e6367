package park

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

// A pipeline's spools are files in the location of a table that has no rows, which is how a catalog gives out storage:
//
//	<table>/_spool/<output's branch>/<target>/<clock>-<process>.spool
//
// Sweeps for orphans pass over a folder whose name starts with an underscore.
const (
	homePrefix = "spool_"
	spoolDir   = "_spool"
)

var segmentFile = regexp.MustCompile(`/([0-9a-f]{16}-[0-9a-f-]{36})\.spool$`)

func segmentName(clock uint64, process string) string { return fmt.Sprintf("%016x-%s", clock, process) }

func clockOf(name string) uint64 {
	clock, _ := strconv.ParseUint(name[:16], 16, 64) // segmentFile has matched it.
	return clock
}

func homeName(namespace, pipeline string) lake.Name {
	return lake.Name{Namespace: namespace, Table: homePrefix + register.Slug(pipeline)}
}

// prepareHome makes a pipeline's spool table if it is missing, and tests that files can be stored there.
func (p *Parking) prepareHome(ctx context.Context, pipeline string) error {
	catalog, name := p.Mirror.Catalog, homeName(p.Namespace, pipeline)
	home, err := catalog.Load(ctx, name)
	if errors.Is(err, lake.ErrNoTable) {
		const comment = "Its folder holds the changes that wait for a dlc-connect pipeline's parked tables. Dropping it loses them."
		home, err = catalog.Create(ctx, name, register.Definition(pipeline, comment))
	}
	if errors.Is(err, lake.ErrExists) {
		home, err = catalog.Load(ctx, name)
	}
	if err != nil {
		return err
	}
	if home.ServerCleans {
		return fault.Refuse("this catalog removes the files that no snapshot names, and so cannot keep a spool")
	}
	probe := lake.Join(home.Metadata.Location(), spoolDir, "probe-"+p.id)
	if err := home.Store.Put(ctx, probe, []byte{'\n'}); err != nil {
		return err
	}
	if err := home.Store.Remove(ctx, probe); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.homes[pipeline] = home
	return nil
}

func (p *Parking) homeOf(ctx context.Context, pipeline string) (*lake.Table, error) {
	p.mu.Lock()
	home := p.homes[pipeline]
	p.mu.Unlock()
	if home != nil {
		return home, nil
	}
	if err := p.prepareHome(ctx, pipeline); err != nil {
		return nil, err
	}
	return p.homeOf(ctx, pipeline)
}

// folder holds what one pipeline has spooled for one table through one output.
type folder struct {
	pipeline, uri string
	home          *lake.Table
}

func branchDir(home *lake.Table, branch string) string {
	return lake.Join(home.Metadata.Location(), spoolDir, lake.DirName("output"+branch))
}

func targetDir(target lake.Name) string {
	return register.Slug(target.Namespace + "\x00" + target.Table)
}

func folderOf(home *lake.Table, pipeline, branch string, target lake.Name) folder {
	return folder{pipeline, lake.Join(branchDir(home, branch), targetDir(target)), home}
}

// file is a stored segment.
type file struct {
	name, uri string
	size      int64
	home      *lake.Table
}

func byName(a, b file) int { return cmp.Compare(a.name, b.name) }

// listFiles returns the segments below a directory, in order.
func listFiles(ctx context.Context, home *lake.Table, dir string) (files []file, err error) {
	err = home.Store.List(ctx, dir, func(o lake.Object) error {
		if match := segmentFile.FindStringSubmatch(o.URI); match != nil {
			files = append(files, file{match[1], o.URI, o.Size, home})
		}
		return nil
	})
	slices.SortFunc(files, byName)
	return files, err
}

// foldersIn returns the output's folders that hold segments. It refuses a spool that no output would replay, since the
// table would go on without its changes.
func (p *Parking) foldersIn(ctx context.Context, home *lake.Table, pipeline string) (map[folder][]file, error) {
	files, err := listFiles(ctx, home, lake.Join(home.Metadata.Location(), spoolDir))
	if err != nil || len(files) == 0 {
		return nil, err
	}
	others, known := p.Output.Branches()
	folders := map[folder][]file{}
	for _, f := range files {
		in := folder{pipeline, f.uri[:strings.LastIndexByte(f.uri, '/')], home}
		isOf := func(branch string) bool { return strings.HasPrefix(f.uri, branchDir(home, branch)+"/") }
		switch {
		case isOf(p.Mirror.Branch):
			folders[in] = append(folders[in], f)
		case slices.ContainsFunc(others, isOf):
		case !known:
			return nil, errors.New("another output has yet to connect")
		default:
			return nil, fault.Refuse("%s is the spool of an output that has been moved or removed: put that back until its tables have caught up, "+
				"or remove the folder to give those changes up", in.uri)
		}
	}
	return folders, nil
}

// listInOrder returns the first of some folders' segments, with none missing among them, and whether those include all
// that were there when it was called. A listing is not atomic, and may show a segment that another process has just
// added but not the one before it. A second listing has that one, so the result ends where the two first differ.
func listInOrder(ctx context.Context, folders []folder) (files []file, whole bool, err error) {
	list := func() (all []file, err error) {
		for _, f := range folders {
			files, err := listFiles(ctx, f.home, f.uri)
			if err != nil {
				return nil, err
			}
			all = append(all, files...)
		}
		slices.SortFunc(all, byName)
		return all, nil
	}
	first, err := list()
	if err != nil || len(first) == 0 {
		return nil, true, err
	}
	second, err := list()
	for i, f := range second {
		if at, known := slices.BinarySearchFunc(first, f, byName); !known {
			return second[:i], at == len(first), nil
		}
	}
	return second, true, err
}

func (f folder) put(ctx context.Context, name string, s *segment) error {
	data, err := s.encode()
	if err != nil {
		return err
	}
	return f.home.Store.Put(ctx, lake.Join(f.uri, name+".spool"), data)
}

func (f file) read(ctx context.Context) (*segment, error) {
	data, err := f.home.Store.Get(ctx, f.uri)
	if err != nil {
		return nil, err
	}
	s, err := decodeSegment(data)
	if err != nil {
		return nil, fault.Refuse("the spool file %s cannot be read: %w", f.uri, err)
	}
	return s, nil
}

// errOvertaken says that another process has replayed a segment that this one was at.
var errOvertaken = fault.Refuse("another process has replayed this part of the spool")

// stillThere returns errOvertaken once the segment has been removed.
func (f file) stillThere(ctx context.Context) error {
	opened, err := f.home.Store.Open(ctx, f.uri, f.size)
	if err == nil {
		defer opened.Close()
		_, err = opened.ReadAt(make([]byte, 1), 0)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errOvertaken
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// removeFiles removes segments in their order, so that an interruption leaves the end of the spool.
func removeFiles(ctx context.Context, files []file) error {
	for _, f := range files {
		if err := f.home.Store.Remove(ctx, f.uri); err != nil {
			return err
		}
	}
	return nil
}
