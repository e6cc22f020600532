package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
)

// systemDataDir is also the home of the service's user.
const systemDataDir = "/var/lib/lepus"

// namedDataDir returns the data directory that the environment asks for, if any.
// In a directory of RabbitMQ's, lepus keeps to one of its own.
func namedDataDir() string {
	var inRabbitMQs string
	if dir := cmp.Or(os.Getenv("RABBITMQ_MNESIA_DIR"), os.Getenv("RABBITMQ_MNESIA_BASE")); dir != "" {
		inRabbitMQs = filepath.Join(dir, "lepus")
	}
	return cmp.Or(os.Getenv("LEPUS_DATA_DIR"), inRabbitMQs)
}

func brokerDir() (string, error) {
	if dir := namedDataDir(); dir != "" {
		return dir, nil
	}
	return defaultDataDir(os.Geteuid())
}

// defaultDataDir follows the filesystem hierarchy standard for root and the service's
// user, and for others the XDG base directory rules, which ignore a relative path.
func defaultDataDir(uid int) (string, error) {
	home, err := os.UserHomeDir()
	switch data := os.Getenv("XDG_DATA_HOME"); {
	case uid == 0 || home == systemDataDir:
		return systemDataDir, nil
	case filepath.IsAbs(data):
		return filepath.Join(data, "lepus"), nil
	case err != nil:
		return "", errors.New("$HOME is not set, so there is no default data directory; give --data-dir")
	}
	return filepath.Join(home, ".local", "share", "lepus"), nil
}
