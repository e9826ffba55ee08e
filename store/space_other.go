//go:build !linux && !darwin

package store

import "errors"

func measureVolume(string) (volume, error) { return volume{}, errors.ErrUnsupported }
