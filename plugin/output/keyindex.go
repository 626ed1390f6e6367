package output

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
)

const fieldKeyIndex = "key_index"

func keyIndexField() *service.ConfigField {
	return service.NewObjectField(fieldKeyIndex,
		service.NewStringField("memory").Description("How much memory the indexes of all the output's tables may take. The rest goes to disk.").Default("1GiB"),
		service.NewStringField("directory").
			Description("Where large indexes are kept, so that a restart reads only what has changed. It is a cache, and can be removed while no pipeline uses it. "+
				"If empty it is `.key-index` in a local warehouse, or else a folder in the user's cache directory.").Default(""),
	).Description("The index from key to stored row, which position deletes and partial updates need.").Advanced()
}

type keyIndexConfig struct {
	directory string
	memory    int64
}

func (r *reader) keyIndex() (c keyIndexConfig) {
	own := &reader{conf: r.conf.Namespace(fieldKeyIndex)}
	var memory string
	read(own, "directory", own.conf.FieldString, &c.directory)
	read(own, "memory", own.conf.FieldString, &memory)
	bytes, err := humanize.ParseBytes(memory)
	c.memory = int64(bytes)
	if err != nil || c.memory < 1<<20 {
		own.fail(errors.New("key_index.memory must be a size of at least 1MiB, such as 512MiB or 2GB"))
	}
	r.fail(own.err)
	return c
}

func (c Config) keyPool(log *slog.Logger) *keyindex.Pool {
	k := &keyindex.Pool{Directory: c.keyIndex.directory, Memory: c.keyIndex.memory, Log: log}
	switch {
	case k.Directory != "":
	case !c.Catalog.Remote():
		k.Directory = filepath.Join(strings.TrimPrefix(cmp.Or(c.Catalog.Warehouse, catalog.DefaultWarehouse), "file:"), ".key-index")
	default:
		cache, _ := os.UserCacheDir()
		id := sha256.Sum256(fmt.Append(nil, c.Catalog.Type, c.Catalog.Region, c.Catalog.Name, c.Catalog.Warehouse))
		k.Directory = filepath.Join(cmp.Or(cache, os.TempDir()), "dlc-connect", "key-index", fmt.Sprintf("%x", id[:8]))
	}
	return k
}
