package driver

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/textfile"
)

func readImage(data []byte) (*codeimage.Image, error) {
	image, err := codeimage.Read(data)
	if err != nil {
		return nil, cudaerr.Invalid("%v", err)
	}
	return image, nil
}

// archOf returns a GPU's architecture, as 90 for sm_90.
func archOf(info Info) int { return 10*info.Capability.Major + info.Capability.Minor }

func describeGPU(info Info) string {
	return fmt.Sprintf("the GPU is sm_%d and its driver supports CUDA %v", archOf(info), info.Driver)
}

// explainLoad adds to the driver's error the facts that decide whether an image loads.
func explainLoad(err error, image *codeimage.Image, log string, info Info) error {
	facts := []string{"the image is " + image.String()}
	contents := image.Contents(archOf(info))
	switch kind := image.Kind; {
	case kind == codeimage.Object || kind == codeimage.Archive:
		return cudaerr.WithRemedy(err, "the image is %v; compile with nvcc -fatbin, -cubin or -ptx, or with -rdc=true for Device.LinkModule", image)
	case kind == codeimage.Program:
		return cudaerr.WithRemedy(err, "the image is %v; cuobjdump -xelf all extracts any cubins that it holds", image)
	case kind == codeimage.Unknown && bytes.Count(image.Data, []byte{0}) > len(image.Data)/3:
		return cudaerr.WithRemedy(err, "the image is %v; %s", image, textfile.ZeroByteAdvice)
	case image.CutAtLine != 0:
		facts = append(facts, fmt.Sprintf("line %d has a zero byte, where the driver stops reading", image.CutAtLine))
	case contents != nil && errors.Is(err, cu.ErrorInvalidPtx) && len(contents.Imports) > 0 && strings.Contains(log, "Unresolved extern"):
		return cudaerr.WithRemedy(err, "the image is %v, and %s", image, linkingAdvice(contents.Imports))
	default:
		facts = append(facts, describeGPU(info))
	}
	if log = strings.TrimSpace(log); log != "" {
		facts = append(facts, "the JIT compiler says: "+log)
	}
	return cudaerr.Explain(err, "%s", strings.Join(facts, "; "))
}
