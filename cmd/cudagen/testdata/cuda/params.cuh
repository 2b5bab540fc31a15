typedef struct {
  short id;
  double weight;
} inner_t;

struct Params {
  int n;
  unsigned row_count;
  float4 colour;
  inner_t inner[2];
  float* data;
};
