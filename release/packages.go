package main

import (
	"bytes"
	"fmt"
	"os"

	"github.com/goreleaser/nfpm/v2"
	_ "github.com/goreleaser/nfpm/v2/deb"
	_ "github.com/goreleaser/nfpm/v2/rpm"
)

func (r *release) writePackages(p product) error {
	for _, format := range []string{"deb", "rpm"} {
		if err := r.writePackage(p, format); err != nil {
			return fmt.Errorf("build the .%s: %w", format, err)
		}
	}
	return nil
}

func (r *release) writePackage(p product, format string) error {
	variables := map[string]string{"ARCH": p.arch, "VERSION": r.version, "BINARY": p.binary, "NOTICES": p.notices}
	config, err := nfpm.ParseFileWithEnvMapping("release/package/nfpm.yaml", func(name string) string { return variables[name] })
	if err != nil {
		return err
	}
	config.MTime = r.time
	info, err := config.Get(format)
	if err != nil {
		return err
	}
	packager, err := nfpm.Get(format)
	if err != nil {
		return err
	}
	path := r.artifact(packager.ConventionalFileName(nfpm.WithDefaults(info)))
	var data bytes.Buffer
	if err := packager.Package(info, &data); err != nil {
		return err
	}
	return os.WriteFile(path, data.Bytes(), 0o644)
}
